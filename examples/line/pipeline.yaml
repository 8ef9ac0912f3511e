# jobledger pipeline start pipeline.yaml --wait                 registers a model
# jobledger pipeline start pipeline.yaml --wait -p noise=5      fails at the condition
name: line
parameters:
  noise: 0.1
  limit: 0.5
steps:
  sample:
    command: python3 line.py sample ${{ parameters.noise }} > points.json
    reads: [line.py]
    writes: [points.json]
    cache: true
  fit:
    command: [python3, line.py, fit]
    reads: [line.py, points.json]
    writes: [model.json]
    property_files: {report: report.json}
  good:
    if: steps.fit.files.report.error < parameters.limit
    then:
      publish:
        register:
          group: line
          model: model.json
          metadata: {error: "${{ steps.fit.files.report.error }}"}
    else:
      give-up:
        fail: the error is ${{ steps.fit.files.report.error }}, and the limit ${{ parameters.limit }}
