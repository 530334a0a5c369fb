# MySQL 8.4, the migration and three workers, for trying Quern out. No port is published.
#   docker compose up --build --detach
#   docker compose run --rm worker enqueue hello '{"name":"world"}'
#   docker compose run --rm worker stats
x-quern: &quern
  build: .
  environment:
    QUERN_DSN: quern:${QUERN_DB_PASSWORD:-quern}@tcp(mysql:3306)/quern
  volumes:
    - ./config.yaml:/etc/quern/config.yaml:ro

services:
  mysql:
    image: mysql:8.4
    environment:
      MYSQL_DATABASE: quern
      MYSQL_USER: quern
      MYSQL_PASSWORD: ${QUERN_DB_PASSWORD:-quern}
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    volumes:
      - mysql:/var/lib/mysql
    healthcheck:
      # Over TCP, since the server that sets up the data directory answers only on the socket.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1]
      interval: 2s
      retries: 60

  migrate:
    <<: *quern
    command: [migrate]
    depends_on:
      mysql: {condition: service_healthy}

  worker:
    <<: *quern
    command: [work, --shutdown-timeout, 50s]
    stop_grace_period: 60s
    restart: unless-stopped
    deploy: {replicas: 3}
    depends_on:
      migrate: {condition: service_completed_successfully}

volumes:
  mysql:
