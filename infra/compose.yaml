# LocalStack for Hookspan; see docs/localstack.md.
services:
  localstack:
    image: localstack/localstack
    ports:
      # Loopback only: it takes any credentials, and it can start containers.
      - 127.0.0.1:4566:4566
    environment:
      LOCALSTACK_AUTH_TOKEN: ${LOCALSTACK_AUTH_TOKEN:?LocalStack's image needs a token from your LocalStack account}
      DISABLE_EVENTS: "1"
      # Lets the functions reach a receiver on this machine.
      LAMBDA_DOCKER_FLAGS: --add-host host.docker.internal:host-gateway
    volumes:
      # It runs each function in a container of its own.
      - /var/run/docker.sock:/var/run/docker.sock
