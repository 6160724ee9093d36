#!/usr/bin/env bash
# An agent that polls for work with curl and jq. Run it beside `reach up --http 127.0.0.1:7780`.
set -euo pipefail
url=${REACH_URL:-http://127.0.0.1:7780}
token=${REACH_TOKEN:-$(head -n 1 "${REACH_HOME:-$HOME/.reach}/http-token")}

# Posts standard input. The token stays off the command line, which other users can read.
post() { curl -sSN --fail-with-body -H @<(echo "Authorization: Bearer $token") --data-binary @- "$url$1"; }

while true; do
  offer=$(post /v1/work <<< '{"capabilities": {"text.shout": {"input": {"type": "string"}}}}') || {
    sleep 1
    continue
  }
  [ -n "$offer" ] || continue
  job=$(jq -r .job <<< "$offer")
  # The first curl holds the job until its result is in. If this script dies, the caller is told.
  post "/v1/jobs/$job/take" < /dev/null | {
    read -r message
    jq -c 'select(.type == "job") | {type: "result", value: (.input | ascii_upcase)}' <<< "$message" |
      post "/v1/jobs/$job"
  } || true
done
