# Inside the container only: docker-compose.yml publishes this port on the host's loopback.
gateway: { host: 0.0.0.0, port: 7234, url: 'http://127.0.0.1:7234' }
