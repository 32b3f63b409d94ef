# slipway run -f examples/request.yaml --repo <your repository> --pr <number>
repo: https://github.com/acme/app
pr: 3527
base: main
setup: |
  npm ci
agent:
  command: [npm, test]
timeouts:
  setup: 10m
  agent: 1h
labels:
  purpose: tests
