version: 1
groups:
  - name: head
    cpu: 0
    memory: 32GiB
    memory_threshold: 75%
  - name: gpu
    count: 4
    cpu: 0
    gpu: 4
    memory: 192GiB
    labels: {accelerator: t4, zone: zürich}
  - name: cpu
    count: 4
    cpu: 15.5
    memory: 64GiB
    disk: 1.5TB
    custom: {licence: 2}
    spot: true
