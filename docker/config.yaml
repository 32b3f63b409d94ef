# The gateway listens on all of the container's addresses. docker-compose.yml publishes the port on the host's loopback only.
gateway: { host: 0.0.0.0, port: 7234, url: 'http://127.0.0.1:7234' }
