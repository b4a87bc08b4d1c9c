version: v2
plugins:
  - local: protoc-gen-es
    out: src/host/cri
    opt: [target=ts, erasable_syntax=true]
