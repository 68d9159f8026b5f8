#!/bin/sh
# Two hosts on one Linux machine: network namespaces on a bridge, with no route out.
#
#   unshare -Urnmu hosts.sh start RATE COMMAND...   runs a launcher beside host1 and host2
#   hosts.sh [OPTIONS] HOST WORDS...                is that launcher's ssh
#
# Everything goes away with the last process.
set -eu
PATH="$PATH:/usr/sbin:/sbin"

if [ "$1" = start ]; then
    rate=$2
    shift 2
    mount -t tmpfs none /run
    printf '127.0.0.1 localhost\n192.0.2.1 host1\n192.0.2.2 host2\n192.0.2.9 login\n' >/run/hosts
    mount --bind /run/hosts /etc/hosts
    hostname login
    ip link set lo up
    ip link add switch up type bridge
    ip address add 192.0.2.9/24 dev switch
    for n in 1 2; do
        ip netns add host$n
        ip link add port$n up master switch type veth peer name eth0 netns host$n
        ip -n host$n address add 192.0.2.$n/24 dev eth0
        ip -n host$n link set lo up
        ip -n host$n link set eth0 up
        tc -n host$n qdisc add dev eth0 root tbf rate "$rate" burst 256kb latency 100ms
    done
    exec "$@"
fi

while [ "${1#-}" != "$1" ]; do shift; done
host=$1
shift
# Each host has its own name and shared memory, and half of the cores.
cores=$(python -I -c "
import os
cores = sorted(os.sched_getaffinity(0))
print(*cores[${host#host} - 1 :: 2] or cores, sep=',')")
exec ip netns exec "$host" unshare -u taskset -c "$cores" \
    sh -c "hostname $host && mount -t tmpfs none /dev/shm && { $*; }"
