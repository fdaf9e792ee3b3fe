# The layout on which Ray's ingest soak test stopped growing: the head does no
# work, the GPU nodes only train, and the data is loaded on nodes of its own.
version: 1
groups:
  - {name: head, cpu: 0, memory: 32GiB, memory_threshold: 75%}
  - {name: gpu, count: 4, cpu: 0, gpu: 4, memory: 192GiB}
  - {name: cpu, count: 4, cpu: 16, memory: 64GiB}
