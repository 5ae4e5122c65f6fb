# research freeze bench.yaml && research run bench.frozen.yaml
name: starter

# oracle runs each task's own solution, and nop does nothing. For a model:
#   agent: {kind: runtime, model: claude-sonnet-4-5, sampling: {temperature: 0}, max_usd: 0.25}
agent: oracle

tasks: [tasks]
attempts: 2
concurrency: 2
budget:
  usd: 5
