# docker compose -f serving/compose.yaml up
# docker compose -f serving/compose.yaml --profile distributed up --scale actor=4 learner actor
name: tfrl

x-trainer: &trainer
  build: { context: .., target: trainer }
  init: true

services:
  server:
    build: { context: .., target: server }
    platform: linux/amd64
    init: true
    ports: ["127.0.0.1:8500:8500", "127.0.0.1:8501:8501"]
    # Mounted, so that a new export is served without a new image.
    volumes: ["../models:/models:ro"]

  client:
    build: { context: .., target: client }
    command: ["play", "--server", "server:8500", "--wait", "120"]
    depends_on: [server]

  tensorboard:
    <<: *trainer
    entrypoint: ["tensorboard", "--logdir", "/work/runs", "--bind_all"]
    command: []
    ports: ["127.0.0.1:6006:6006"]
    volumes: ["../runs:/work/runs:ro"]

  # It has no password, so it publishes no port: only these containers reach it.
  mongo:
    profiles: [distributed]
    image: mongo:7.0 # 8.0 does not start on Linux 6.19 to 7.0.13.
    volumes: ["store:/data/db"]
    healthcheck:
      test: ["CMD", "mongosh", "--quiet", "--eval", "db.runCommand('ping')"]
      interval: 2s
      retries: 30

  learner:
    <<: *trainer
    profiles: [distributed]
    command: ["train", "ppo", "PongNoFrameskip-v4", "--stop-at", "18"]
    environment: &store { TFRL_STORE: "mongodb://mongo/tfrl" }
    volumes: ["../runs:/work/runs"]
    depends_on: &after-mongo
      mongo: { condition: service_healthy }

  actor:
    <<: *trainer
    profiles: [distributed]
    command: ["actor", "--wait"]
    environment: *store
    depends_on: *after-mongo

volumes:
  store:
