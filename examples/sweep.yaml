# jobledger run sweep.yaml
name: sweep
array: 1-6%2
command: echo "$JOBLEDGER_ARRAY_INDEX squared is $((JOBLEDGER_ARRAY_INDEX * JOBLEDGER_ARRAY_INDEX))"
memory: 100mb
walltime: 1m
retries: 1
labels: {example: sweep}
