#!/bin/sh
# Writes the user-data of a whole cluster into out/. A second run keeps the keys, and so writes the same.
# Usage: user-data.sh ENDPOINT VERSION [OPTION...]
# ENDPOINT is the HOST:PORT of a load balancer, or with none the control planes' addresses as A,B,C.
# Each OPTION, such as --download URL, is for all machines.
set -eu
endpoint=$1 version=$2
shift 2
cd "$(dirname "$0")"
umask 077

# Whoever has out/ is the cluster's administrator. Keep it as you keep Terraform's state, and out of git.
pin=$(nodeboot certs ca --out out/pki)
[ -s out/token ] || nodeboot token generate >out/token
[ -s out/certificate-key ] || nodeboot certs certificate-key >out/certificate-key
key=$(cat out/certificate-key)

case $endpoint in
*,*) reach='--local-balancer --api-servers' ;;
*) reach=--control-plane-endpoint ;;
esac

set -- --config cluster.yaml --token-file out/token --install "$@"
nodeboot user-data init "$@" --ca out/pki $reach "$endpoint" --kubernetes-version "$version" \
  --token-ttl 0 --upload-certs --certificate-key "$key" >out/first.yaml
set -- "$endpoint" --discovery-token-ca-cert-hash "$pin" "$@"
nodeboot user-data join "$@" --control-plane --certificate-key "$key" >out/control-plane.yaml
nodeboot user-data join "$@" --node-role worker >out/worker.yaml
