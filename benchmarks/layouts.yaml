# The two input layouts on CQA v1.11, over three seeds. See docs/performance.md.
# Two epochs of `shared` take less time than one of `separate`.
variables:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  learning_rate: 1e-4

stages:
  separate-0: &separate
    run: train-classifier
    data: cqa-1.11:train
    dev: cqa-1.11:dev
    model: $encoder
    learning_rate: $learning_rate
    layout: separate
    epochs: 1
  shared-0: &shared {<<: *separate, layout: shared, epochs: 2}
  separate-1: {<<: *separate, seed: 1}
  shared-1: {<<: *shared, seed: 1}
  separate-2: {<<: *separate, seed: 2}
  shared-2: {<<: *shared, seed: 2}
