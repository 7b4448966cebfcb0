#!/bin/sh
# namespaces.sh 'MPIRUN -n 1' COMMAND...
# Runs rank 0 here and rank 1 in a second network namespace, joined by a veth pair, so that they must use TCP. Start it
# under `unshare --net`: both namespaces are then its own, and end with it. Status 77 says that it may not do that.
set -eu
mpirun=$1
shift

unshare --net sleep 300 &
far=$!
trap 'kill $far' EXIT
while [ "$(readlink /proc/$far/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.05; done
in_far="nsenter --net=/proc/$far/ns/net"

ip link add near type veth peer name far netns $far || exit 77
ip link set lo up && ip address add 10.9.0.1/24 dev near && ip link set near up
$in_far sh -c 'ip link set lo up && ip address add 10.9.0.2/24 dev far && ip link set far up'

# The far rank reaches mpirun over the pair too.
export PMIX_MCA_ptl_tcp_remote_connections=1 PMIX_MCA_ptl_tcp_if_include=near
export PMIX_MCA_ptl_base_remote_connections=1 PMIX_MCA_ptl_base_if_include=near
$mpirun "$@" : -n 1 $in_far "$@"
awk '$1 == "near:" { print "bytes between the namespaces:", $2 + $10 }' /proc/self/net/dev
