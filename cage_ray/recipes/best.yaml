title: Beyond both papers

notes:
  - Each subtask is scored from its own inputs alone. The classifier for B starts from the one for
    A, and so has seen A's train rows.
  - The published figures are SWAGex's for ComVE, and CAGE's for CommonsenseQA, whose test labels are
    not public.
  - Seeds vary the classifiers. All seeds read one explainer's text.

variables:
  seeds: [0]
  encoder: FacebookAI/roberta-large
  decoder: HuggingFaceTB/SmolLM2-360M
  folds: 2

for_each:
  split:
    dev: {a: "comve-a:dev", b: "comve-b:dev"}
    test: {a: "comve-a:test", b: "comve-b:test"}
  explaining:
    one:
      prompt: "{context} The choices are {choices}. My commonsense tells me"
      each_choice: false
      question: "Q: {context}{sep}{explanation}"
      option: "A: {choice}"
    each:
      prompt: "{context} The answer is {answer}, because"
      each_choice: true
      question: "Q: {context}"
      option: "A: {choice}, because {choice_explanation}"
  fold: {count: $folds}
  seed: $seeds

defaults:
  train-classifier:
    model: $encoder
    epochs: 2
    learning_rate: 1.5e-5
    batch_size: 16
    warmup: 0.1
    seed: $seed
  train-explainer: {model: $decoder}
  explain: {first_sentence: true, max_words: 20, max_new_tokens: 24}
  evaluate: {over: seed, controls: true}

stages:
  # A picks the sensible sentence, as B picks the sensible reason.
  a: {run: train-classifier, data: "comve-a:train", option: "{choice}", picks: other}
  a-predicted: {run: predict, data: $split.a, model: $a}
  a-score: {run: evaluate, data: $a-predicted, write_submission: A}

  b: {run: train-classifier, data: "comve-b:train", model: $a}
  b-predicted: {run: predict, data: $split.b, model: $b}
  b-score: {run: evaluate, data: $b-predicted, write_submission: B}

  c: {run: train-explainer, data: "comve-c:train"}
  c-greedy: {run: explain, data: "comve-c:dev", model: $c}
  c-consensus: &drawn
    run: explain
    data: comve-c:dev
    model: $c
    samples: 16
    temperature: 0.5
    top_p: 0.95
  c-classifier: {<<: *drawn, choose: classifier, classifier: $b}
  c-test: {<<: *drawn, data: "comve-c:test"}
  c-greedy-score: {run: evaluate, data: $c-greedy}
  c-consensus-score: {run: evaluate, data: $c-consensus}
  c-classifier-score: {run: evaluate, data: $c-classifier}
  c-score: {run: evaluate, data: $c-test, write_submission: C}

  cqa: &cqa
    run: train-classifier
    data: cqa-1.11:train
    question: "Q: {context}"
    option: "A: {choice}"
    epochs: 4
  cqa-predicted: {run: predict, data: "cqa-1.11:dev", model: $cqa}
  cqa-score: {run: evaluate, data: $cqa-predicted}

  # An explainer recites its own train rows' references, and those name the answer. So each fold is
  # explained by a model of the others.
  cos-e: {run: prepare, data: "cqa-1.11:train", drop_filler: 5}
  other-folds: {run: prepare, data: $cos-e, folds: $folds, without_fold: $fold}
  one-fold: {run: prepare, data: $cos-e, folds: $folds, only_fold: $fold}
  explainer: {run: train-explainer, data: $other-folds, prompt: $explaining.prompt}
  explained-fold: &explained
    run: explain
    data: $one-fold
    model: $explainer
    each_choice: $explaining.each_choice
  explained-train: {run: prepare, data: $explained-fold, over: fold}
  explained-dev: {<<: *explained, data: "cqa-1.11:dev", model: $explainer.0}
  aided:
    <<: *cqa
    data: $explained-train
    question: $explaining.question
    option: $explaining.option
  aided-predicted: {run: predict, data: $explained-dev, model: $aided}
  aided-score: {run: evaluate, data: $aided-predicted}
  aided-gain: {run: evaluate, data: $aided-predicted, against: $cqa-predicted}

report:
  ComVE A and B, accuracy:
    A, dev: [a-score.dev, 89.2]
    A, test: [a-score.test, 88.7]
    B, dev: [b-score.dev, 81.0]
    B, test: [b-score.test, 85.3]
  ComVE C, official BLEU:
    Greedy, dev: c-greedy-score/bleu_comve
    Consensus, dev: c-consensus-score/bleu_comve
    Chosen by B's classifier, dev: c-classifier-score/bleu_comve
    Consensus, test: [c-score/bleu_comve, 7.1]
    Copying the statement, test: c-score/copy_bleu_comve
  ComVE C, the percentage of outputs that copy or negate the statement:
    Greedy, dev, copies: c-greedy-score/copied
    Greedy, dev, negations: c-greedy-score/negated
    Consensus, test, copies: c-score/copied
    Consensus, test, negations: c-score/negated
  ComVE C, twenty seeded test rows: c-score
  CQA v1.11, accuracy on dev:
    No explanations: [cqa-score, 56.7]
    One explanation: [aided-score.one, 55.7]
    One for each choice: aided-score.each
    The gain from one explanation: [aided-gain.one/accuracy_gain, -1.0]
    The gain from one for each choice: aided-gain.each/accuracy_gain
