# This takes the place of config.yaml when storage.yml is used.
gateway: { host: 0.0.0.0, port: 7234, url: 'http://127.0.0.1:7234' }
storage: { url: 's3://slipway', endpoint: 'http://storage:8333' }
