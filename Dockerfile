FROM node:22-bookworm-slim AS build
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:22-bookworm-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git git-lfs openssh-client \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/package.json /opt/slipway/
COPY --from=build /src/node_modules /opt/slipway/node_modules
COPY --from=build /src/dist /opt/slipway/dist
RUN ln -s /opt/slipway/dist/cli/main.js /usr/local/bin/slipway \
 && install --directory --owner=node --group=node /var/lib/slipway
USER node
ENV SLIPWAY_HOME=/var/lib/slipway
CMD ["slipway", "worker"]
