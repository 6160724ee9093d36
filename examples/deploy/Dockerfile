# In a clone: docker build -f examples/deploy/Dockerfile -t agent-reach .
FROM node:24-slim AS build
WORKDIR /app
COPY package.json package-lock.json tsconfig.json ./
COPY scripts/build.js scripts/bundle.js scripts/
COPY src src
COPY node node
RUN npm ci --no-audit --no-fund && npm prune --omit=dev --ignore-scripts

FROM node:24-slim
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
RUN ln -s /app/dist/node/main.js /usr/local/bin/reach && install -d -o 1000 -g 1000 -m 700 /data
USER 1000:1000
ENV REACH_HOME=/data REACH_REQUIRE_INVITE=true
VOLUME /data
EXPOSE 4001
ENTRYPOINT ["reach"]
CMD ["up", "--listen", "0.0.0.0:4001"]
