#!/bin/sh
# Gives Temporal the namespace "default" and idem's search attributes, where it lacks them.
set -eu

# A server that has just started refuses for a while, and so does a new namespace.
patiently() {
  for _ in $(seq 60); do
    "$@" && return
    sleep 2
  done
  return 1
}

namespace() {
  temporal operator namespace describe --namespace default >/dev/null 2>&1 ||
    temporal operator namespace create --namespace default --retention 720h
}

patiently namespace
patiently temporal operator search-attribute create --namespace default \
  --name IdemPipeline --type Keyword --name IdemDate --type Keyword
