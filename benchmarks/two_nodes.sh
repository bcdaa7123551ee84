#!/usr/bin/env bash
# Train on a Ray cluster of two nodes: two network namespaces, joined by a cable and with no
# route out. The head has no CPU to offer, so every step comes from the other node. Needs root.
set -euo pipefail
# As the first process of a namespace of its own, this script takes Ray with it when it ends.
[ $$ = 1 ] || exec unshare --pid --fork --kill-child --mount-proc --net bash "$0"
mkdir -p /run/netns
mount -t tmpfs none /run/netns
head=head node=node scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export RAY_USAGE_STATS_ENABLED=0 RAY_AUTH_MODE=token
RAY_AUTH_TOKEN=$(python -c "import secrets; print(secrets.token_hex())")
export RAY_AUTH_TOKEN

ip netns add "$head"
ip netns add "$node"
ip link add cable netns "$head" type veth peer name cable netns "$node"
ip -n "$head" address add 10.213.0.1/24 dev cable
ip -n "$node" address add 10.213.0.2/24 dev cable
for namespace in "$head" "$node"; do
    ip -n "$namespace" link set lo up
    ip -n "$namespace" link set cable up
done

ip netns exec "$head" ray start --head --node-ip-address 10.213.0.1 --num-cpus 0 \
    --include-dashboard false --temp-dir "$scratch/ray" >/dev/null
ip netns exec "$node" ray start --address 10.213.0.1:6379 --node-ip-address 10.213.0.2 \
    --num-cpus 2 >/dev/null
ip netns exec "$head" tfrl train ppo CartPole-v1 --ray 10.213.0.1:6379 --workers 2 --seed 1 \
    --run-dir "$scratch/run"
