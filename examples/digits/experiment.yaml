# jobledger experiment start examples/digits/experiment.yaml --wait
name: digits
goal: maximize
metric: accuracy
tuner: tpe
seed: 1
max_trials: 24
concurrency: 2
early_stop: {name: median, first_step: 5}
search_space:
  learning_rate: {_type: loguniform, _value: [1e-5, 1e-1]}
  hidden_units: {_type: choice, _value: [8, 32, 128]}
  alpha: {_type: loguniform, _value: [1e-6, 1]}
trial:
  command: [python, train.py]
