#!/bin/sh
# The three commonest words of a text. It knows nothing of Agent-Reach:
#   reach provide words.top --text -- examples/shell/top-words.sh
tr -cs '[:alpha:]' '\n' | tr '[:upper:]' '[:lower:]' | sed '/^$/d' | sort | uniq -c | sort -k1,1nr -k2 |
  awk 'NR <= 3 { print $2, $1 }'
