title: SWAGex (Ben Rim and Okazaki, 2020)

notes:
  - Subtask A scores each sentence in a sequence of its own, as the authors' code does. The paper's
    section 3.1 writes both sentences into one input.
  - The paper's Table 1 is headed "original layout", yet its A dev figures are Table 2's for the
    reversed one, and its 88.7 is in neither column of Table 2. Table 1 here follows those figures
    on dev, and the heading on test.
  - The paper does not say which language models it tuned, or how. Each is run untuned, and tuned
    with its own loss on subtask A's sensible train statements.
  - BERT's input is lower-cased. The authors' documented command leaves that out, so that every word
    with a capital is read as [UNK]. If they ran it so, their BERT figures are lower for it.

variables:
  seeds: [0]
  encoder: google-bert/bert-base-uncased
  decoder: openai-community/gpt2
  swag_train: swag:train
  swag_val: swag:val
  ratings:  # A rating sheet of subtask C that people have filled in.

for_each:
  start:
    comve: {model: $encoder}
    both: {model: $task.swag}
  size: {a2: 2, b3: 3}
  task:
    a-original: &a
      subtask: A
      train: comve-a:train
      dev: comve-a:dev
      test: comve-a:test
      swag: $swag-model.a2
      question: The sentence that is against commonsense is
      option: The sentence that is against commonsense is {choice}
      picks: label
    a-reversed:
      <<: *a
      question: The sentence that makes more sense is
      option: The sentence that makes more sense is {choice}
      picks: other
    b-because: &b
      subtask: B
      train: comve-b:train
      dev: comve-b:dev
      test: comve-b:test
      swag: $swag-model.b3
      question: "{context}"
      option: is against commonsense because {choice}
      picks: label
    b-impossible: {<<: *b, option: "is not possible. Because {choice}"}
    b-none: {<<: *b, option: "{choice}"}
  split:
    dev: {questions: $task.dev, statements: "comve-c:dev", sheet: null, ratings: null}
    test: {questions: $task.test, statements: "comve-c:test", sheet: 100, ratings: $ratings}
  family: {gpt2: $decoder, bert: $encoder}
  tuning: {untuned: $family, tuned: $language-model}
  baseline:
    a: {data: "comve-a:dev", option: "{choice}", picks: other}
    b: {data: "comve-b:dev", option: "is against commonsense because {choice}", picks: label}
  seed: $seeds

defaults:
  train-classifier: &training
    epochs: 3
    learning_rate: 5e-5
    batch_size: 32
    warmup: 0
    weight_decay: 0
    seed: $seed
  train-explainer: *training
  explain: {first_sentence: true, max_words: 20, max_new_tokens: 40}
  evaluate: {over: seed, controls: true}

stages:
  language-model:
    run: train-classifier
    data: comve-a:train
    dev: comve-a:dev
    model: $family
    scorer: perplexity
    option: "{choice}"
    picks: other
  likeliest:
    run: predict
    data: $baseline.data
    model: $tuning
    scorer: perplexity
    option: $baseline.option
    picks: $baseline.picks
  perplexity: {run: evaluate, data: $likeliest}

  explainer:
    run: train-explainer
    data: comve-b:train
    dev: comve-b:dev
    learns: right-choice
    model: $decoder
    prompt: "{context} is against common sense because"
  explained: {run: explain, data: $split.statements, model: $explainer}
  subtask-c:
    run: evaluate
    data: $explained
    write_submission: C
    rating_sheet: $split.sheet
    ratings: $split.ratings
  explained-examples: {run: explain, data: "swagex:examples", model: $explainer}
  examples: {run: evaluate, data: $explained-examples}

  swag-train: {run: prepare, data: $swag_train, keep_choices: $size}
  swag-val: {run: prepare, data: $swag_val, keep_choices: $size}
  swag-model: &bert
    run: train-classifier
    data: $swag-train
    dev: $swag-val
    model: $encoder
    layout: separate
    max_tokens: 80
  swag-predicted: {run: predict, data: $swag-val, model: $swag-model}
  swag-score: {run: evaluate, data: $swag-predicted}
  swag-only-predicted:
    run: predict
    data: $task.dev
    model: $task.swag
    question: $task.question
    option: $task.option
    picks: $task.picks
  swag-only: {run: evaluate, data: $swag-only-predicted}

  classifier:
    <<: *bert
    data: $task.train
    dev: $task.dev
    model: $start.model
    question: $task.question
    option: $task.option
    picks: $task.picks
  predicted: {run: predict, data: $split.questions, model: $classifier}
  score: {run: evaluate, data: $predicted, write_submission: $task.subtask}
  gain: {run: evaluate, data: $predicted.both, against: $predicted.comve}

report:
  Table 1, subtask A:
    BERT, ComVE, dev: [score.comve.a-reversed.dev, 89.2]
    BERT, ComVE, test: [score.comve.a-original.test, 81.3]
    BERT, SWAG then ComVE, dev: [score.both.a-reversed.dev, 88.1]
    BERT, SWAG then ComVE, test: [score.both.a-original.test, 88.7]
    BERT, SWAG only, dev: [swag-only.a-original, 26.2]
    Perplexity, GPT-2, dev: [perplexity.gpt2.untuned.a, 73.5]
    Perplexity, GPT-2 tuned, dev: perplexity.gpt2.tuned.a
    Perplexity, BERT, dev: [perplexity.bert.untuned.a, 69.8]
    Perplexity, BERT tuned, dev: [perplexity.bert.tuned.a, 70.1]
    People: [null, 99.1]
    Chance: perplexity.gpt2.untuned.a/chance
  Table 1, subtask B:
    BERT, ComVE, dev: [score.comve.b-because.dev, 81.0]
    BERT, ComVE, test: [score.comve.b-because.test, 80.5]
    BERT, SWAG then ComVE, dev: [score.both.b-because.dev, 80.8]
    BERT, SWAG then ComVE, test: [score.both.b-because.test, 85.3]
    BERT, ComVE, no connector, dev: score.comve.b-none.dev
    BERT, ComVE, no connector, test: [score.comve.b-none.test, 81.9]
    BERT, SWAG then ComVE, no connector, dev: score.both.b-none.dev
    BERT, SWAG then ComVE, no connector, test: [score.both.b-none.test, 81.0]
    BERT, ComVE, "is not possible", dev: score.comve.b-impossible.dev
    BERT, SWAG then ComVE, "is not possible", dev: score.both.b-impossible.dev
    BERT, SWAG only, dev: [swag-only.b-because, 80.6]
    Perplexity, GPT-2, dev: [perplexity.gpt2.untuned.b, 37.1]
    Perplexity, GPT-2 tuned, dev: perplexity.gpt2.tuned.b
    Perplexity, BERT, dev: [perplexity.bert.untuned.b, 45.6]
    Perplexity, BERT tuned, dev: [perplexity.bert.tuned.b, 35.4]
    People: [null, 97.3]
    Chance: perplexity.gpt2.untuned.b/chance
  Table 2, the two layouts of subtask A:
    ComVE, reversed, dev: [score.comve.a-reversed.dev, 89.2]
    ComVE, original, dev: [score.comve.a-original.dev, 88.2]
    SWAG only, reversed, dev: [swag-only.a-reversed, 79.4]
    SWAG only, original, dev: [swag-only.a-original, 26.2]
    SWAG then ComVE, reversed, dev: [score.both.a-reversed.dev, 88.1]
    SWAG then ComVE, original, dev: [score.both.a-original.dev, 88.6]
    SWAG then ComVE, reversed, test: [score.both.a-reversed.test, 87.3]
    SWAG then ComVE, original, test: [score.both.a-original.test, 88.2]
    SWAG(A2), on its own val: [swag-score.a2, 86.7]
  Does SWAG help? The gain in accuracy:
    A, original, dev: [gain.a-original.dev/accuracy_gain, 0.4]
    A, reversed, dev: [gain.a-reversed.dev/accuracy_gain, -1.1]
    B, dev: [gain.b-because.dev/accuracy_gain, -0.2]
    B, test: [gain.b-because.test/accuracy_gain, 4.8]
    B, no connector, test: [gain.b-none.test/accuracy_gain, -0.9]
  Subtask C:
    GPT-2, official BLEU, dev: subtask-c.dev/bleu_comve
    GPT-2, official BLEU, test: [subtask-c.test/bleu_comve, 7.1]
    Copying the statement, test: subtask-c.test/copy_bleu_comve
    People's rating, from 0 to 3: [subtask-c.test/rating, 1.75]
  Table 3, examples: examples
