# Does an explanation help a classifier? The whole pipeline, small enough for a laptop.
# The sample is far too small to answer that: use it to see the parts work.
variables:
  train: sample:train
  dev: sample:dev
  explainer_model: distilbert/distilgpt2
  classifier_model: sentence-transformers/all-MiniLM-L6-v2

stages:
  explainer:
    run: train-explainer
    data: $train
    dev: $dev
    model: $explainer_model
    batch_size: 16
    epochs: 2
  explained-train: {run: explain, data: $train, model: $explainer}
  explained-dev: {run: explain, data: $dev, model: $explainer}
  shuffled-dev: {run: prepare, data: $explained-dev, explanations: shuffled}

  classifier:
    run: train-classifier
    data: $explained-train
    dev: $explained-dev
    model: $classifier_model
    batch_size: 16
    learning_rate: 1e-4
  predicted: {run: predict, data: $explained-dev, model: $classifier}
  predicted-shuffled: {run: predict, data: $shuffled-dev, model: $classifier}

  own-explanations: {run: evaluate, data: $predicted}
  shuffled-explanations: {run: evaluate, data: $predicted-shuffled}
