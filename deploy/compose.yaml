# Unbuilt: no container engine has run this file yet.
# Three Deputy processes on a three-node NATS cluster. See docs/operations.md for the .env file that it needs.
name: deputy

x-deputy: &deputy
  build: {context: .., dockerfile: deploy/Dockerfile}
  env_file: .env
  environment:
    DEPUTY_API_KEY: ${DEPUTY_API_KEY:?set it in deploy/.env}
    DEPUTY_NATS: nats://deputy:${NATS_PASSWORD}@nats-1,nats://deputy:${NATS_PASSWORD}@nats-2,nats://deputy:${NATS_PASSWORD}@nats-3
  networks: [default, store]
  depends_on: [nats-1, nats-2, nats-3]
  read_only: true
  restart: unless-stopped
  stop_grace_period: 45s

x-nats: &nats
  image: nats:2.15
  configs: [{source: nats, target: /nats.conf}]
  networks: [store]
  restart: unless-stopped

x-nats-flags:
  - &cluster --cluster=nats://route:${NATS_PASSWORD}@0.0.0.0:6222
  - &routes --routes=nats://route:${NATS_PASSWORD}@nats-1:6222,nats://route:${NATS_PASSWORD}@nats-2:6222,nats://route:${NATS_PASSWORD}@nats-3:6222
  - &password --pass=${NATS_PASSWORD:?set it in deploy/.env, to letters and digits}

services:
  deputy-1: {<<: *deputy, ports: ["127.0.0.1:7881:7878"]}
  deputy-2: {<<: *deputy, ports: ["127.0.0.1:7882:7878"]}
  deputy-3: {<<: *deputy, ports: ["127.0.0.1:7883:7878"]}
  nats-1:
    <<: *nats
    command: [--name=nats-1, --config=/nats.conf, --cluster_name=deputy, --user=deputy, *password, *cluster, *routes]
    volumes: ["nats-1:/data"]
  nats-2:
    <<: *nats
    command: [--name=nats-2, --config=/nats.conf, --cluster_name=deputy, --user=deputy, *password, *cluster, *routes]
    volumes: ["nats-2:/data"]
  nats-3:
    <<: *nats
    command: [--name=nats-3, --config=/nats.conf, --cluster_name=deputy, --user=deputy, *password, *cluster, *routes]
    volumes: ["nats-3:/data"]

configs:
  nats: {file: nats.conf}

networks:
  store: {internal: true}

volumes: {nats-1: {}, nats-2: {}, nats-3: {}}
