# Trains swagex's ComVE-only BERT with and without lower-casing. See docs/papers.md.
title: SWAGex without lower-casing

notes:
  - The authors' documented command leaves out --do_lower_case, so their uncased BERT reads every
    word that has a capital as [UNK]. The unlowered arm does the same, and differs in nothing else.

variables:
  seeds: [0]
  encoder: google-bert/bert-base-uncased
  unlowered: runs/bert-unlowered  # The folder that unlowered_bert.py writes.

for_each:
  text: {lowered: $encoder, unlowered: $unlowered}
  task:
    a-original:
      train: comve-a:train
      dev: comve-a:dev
      test: comve-a:test
      question: The sentence that is against commonsense is
      option: The sentence that is against commonsense is {choice}
    b-because:
      train: comve-b:train
      dev: comve-b:dev
      test: comve-b:test
      question: "{context}"
      option: is against commonsense because {choice}
  split: {dev: $task.dev, test: $task.test}
  seed: $seeds

defaults:
  evaluate: {over: seed}

stages:
  classifier:
    run: train-classifier
    data: $task.train
    dev: $task.dev
    model: $text
    question: $task.question
    option: $task.option
    picks: label
    layout: separate
    max_tokens: 80
    epochs: 3
    learning_rate: 5e-5
    batch_size: 32
    warmup: 0
    weight_decay: 0
    seed: $seed
  predicted: {run: predict, data: $split, model: $classifier}
  score: {run: evaluate, data: $predicted}
  gain: {run: evaluate, data: $predicted.lowered, against: $predicted.unlowered}

report:
  BERT on ComVE alone, accuracy:
    B, dev, unlowered: [score.unlowered.b-because.dev, 81.0]
    B, dev, lowered: score.lowered.b-because.dev
    B, test, unlowered: [score.unlowered.b-because.test, 80.5]
    B, test, lowered: score.lowered.b-because.test
    A, original layout, dev, unlowered: [score.unlowered.a-original.dev, 88.2]
    A, original layout, dev, lowered: score.lowered.a-original.dev
    A, original layout, test, unlowered: [score.unlowered.a-original.test, 81.3]
    A, original layout, test, lowered: score.lowered.a-original.test
  The gain from lower-casing:
    B, dev: gain.b-because.dev/accuracy_gain
    B, test: gain.b-because.test/accuracy_gain
    A, dev: gain.a-original.dev/accuracy_gain
    A, test: gain.a-original.test/accuracy_gain
