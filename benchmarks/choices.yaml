title: The comparisons behind the recipe best

notes:
  - Every figure is on dev.

variables:
  encoder: FacebookAI/roberta-large
  decoder: HuggingFaceTB/SmolLM2-360M

for_each:
  layout: [shared, separate]
  explainer:
    gpt2: {model: openai-community/gpt2, epochs: 1}
    one-epoch: {model: $decoder, epochs: 1}
    two-epochs: {model: $decoder, epochs: 2}
  draws:
    greedy: {samples: 1, temperature: 0, top_p: 1}
    few: {samples: 16, temperature: 0.5, top_p: 0.95}
    many: {samples: 64, temperature: 0.5, top_p: 0.95}
    many-warm: {samples: 64, temperature: 0.8, top_p: 0.95}

defaults:
  train-classifier:
    model: $encoder
    layout: $layout
    epochs: 2
    learning_rate: 1.5e-5
    batch_size: 16
    warmup: 0.1
  explain: {first_sentence: true, max_words: 20, max_new_tokens: 24}
  evaluate: {controls: true}

stages:
  a: {run: train-classifier, data: "comve-a:train", option: "{choice}", picks: other}
  b: {run: train-classifier, data: "comve-b:train"}
  a-then-b: {run: train-classifier, data: "comve-b:train", model: $a}
  sensible: {run: prepare, data: "comve-a:train", other_label: true}
  a-and-b: {run: prepare, data: [$sensible, "comve-b:train"]}
  joint: {run: train-classifier, data: $a-and-b}

  a-predicted: {run: predict, data: "comve-a:dev", model: $a}
  joint-a-predicted: {run: predict, data: "comve-a:dev", model: $joint, picks: other}
  b-predicted: {run: predict, data: "comve-b:dev", model: $b}
  a-then-b-predicted: {run: predict, data: "comve-b:dev", model: $a-then-b}
  joint-b-predicted: {run: predict, data: "comve-b:dev", model: $joint}
  a-score: {run: evaluate, data: $a-predicted}
  joint-a-score: {run: evaluate, data: $joint-a-predicted}
  b-score: {run: evaluate, data: $b-predicted}
  a-then-b-score: {run: evaluate, data: $a-then-b-predicted}
  joint-b-score: {run: evaluate, data: $joint-b-predicted}

  c: {run: train-explainer, data: "comve-c:train", model: $explainer.model, epochs: $explainer.epochs}
  c-explained:
    run: explain
    data: comve-c:dev
    model: $c
    samples: $draws.samples
    temperature: $draws.temperature
    top_p: $draws.top_p
  c-score: {run: evaluate, data: $c-explained}

  cqa:
    run: train-classifier
    data: cqa-1.11:train
    question: "Q: {context}"
    option: "A: {choice}"
    epochs: 4
  cqa-predicted: {run: predict, data: "cqa-1.11:dev", model: $cqa}
  cqa-score: {run: evaluate, data: $cqa-predicted}
