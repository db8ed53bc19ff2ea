title: CAGE (Rajani, McCann, Xiong and Socher, 2019)

notes:
  - The published figures are from third-party summaries of the paper. CommonsenseQA's test labels
    are not public, so every measured figure is on dev.
  - The paper's BERT is taken to be the large one. Its prompt for SWAG and Story Cloze is not
    published, so they get the one from the authors' code.
  - Unlike the authors' code, rationalization is shown a classifier's answer and never the label,
    and perplexity is weighted by tokens.
  - Seeds vary the classifiers. All seeds read one explainer's text.

variables:
  seeds: [0]
  encoder: google-bert/bert-large-uncased
  decoder: openai-community/openai-gpt
  out_of_fold: false  # true explains each train row with an explainer that never saw it.
  folds: 5
  swag_train: swag:train
  swag_val: swag:val
  story_train:  # Story Cloze's files, which its authors give out on request.
  story_test:
  theirs_train:  # CQA v1.0 with a column gpt-theirs, which probably has the authors' generations.
  theirs_dev:

for_each:
  version:
    cqa-1_0: {train: "cqa-1.0:train", dev: "cqa-1.0:dev", has_theirs: $theirs_dev}
    cqa-1_11: {train: "cqa-1.11:train", dev: "cqa-1.11:dev", has_theirs: false}
  target:
    swag: {train: $swag_train, dev: $swag_val}
    story: {train: $story_train, dev: $story_test}
  prompt:
    paper: &reasoning
      text: "{context}, {choices}? commonsense says"
      questions: $split.questions
      train: $version.train
    code:
      <<: *reasoning
      text: "{context} {lead_in} The choices are {choices}. My commonsense tells me"
    answer:
      text: "{context}, {choices}? {answer} because"
      questions: $answered
      train: $answered.train
  human:
    free: {text: references, blank: false}
    highlight: {text: "{highlight}", blank: false}
    unrevealing: {text: references, blank: true}
  arm:
    reasoning: &arm
      train: $training-text.paper
      dev: $explained.paper.dev
      question: "{context}{sep}{explanation}"
    reasoning-code: {<<: *arm, train: $training-text.code, dev: $explained.code.dev}
    rationalization: {<<: *arm, train: $training-text.answer, dev: $explained.answer.dev}
    shuffled: {<<: *arm, train: $shuffled.train, dev: $shuffled.dev}
    theirs: {<<: *arm, train: $their-text.train, dev: $their-text.dev}
    oracle: &free {<<: *arm, train: $oracle-text.free.train, dev: $oracle-text.free.dev}
    oracle-alone: {<<: *free, question: "{explanation}"}
    oracle-highlight: &highlight
      <<: *arm
      train: $oracle-text.highlight.train
      dev: $oracle-text.highlight.dev
    oracle-highlight-alone: {<<: *highlight, question: "{explanation}"}
    oracle-unrevealing:
      <<: *arm
      train: $oracle-text.unrevealing.train
      dev: $oracle-text.unrevealing.dev
  reads:
    plain: {train: $target.train, dev: $target.dev, question: "{context}"}
    explained: {<<: *arm, train: $transferred.train, dev: $transferred.dev}
  split:
    train: {questions: $version.train, target: $target.train, theirs: $theirs_train, text: $training-text.paper}
    dev: {questions: $version.dev, target: $target.dev, theirs: $theirs_dev, text: $explained.paper.dev}
  fold: {count: $folds}
  seed: $seeds

defaults:
  train-explainer:
    model: $decoder
    prompt: $prompt.text
    epochs: 10
    batch_size: 36
    learning_rate: 1e-6
    warmup: 0.002
    weight_decay: 0.01
  explain: {max_new_tokens: 20}
  train-classifier:
    model: $encoder
    layout: separate
    epochs: 10
    batch_size: 24
    learning_rate: 1e-5
    warmup: 0.1
    max_tokens: 175
    seed: $seed
  evaluate: {over: seed, controls: true, lowercase: true}

stages:
  baseline: {run: train-classifier, data: $version.train, dev: $version.dev}
  answered: {run: predict, data: $split.questions, model: $baseline}
  baseline-score: {run: evaluate, data: $answered.dev}

  untuned: {run: explain, data: $version.dev, model: $decoder, prompt: "{context}, {choices}? commonsense says"}
  untuned-score: {run: evaluate, data: $untuned}
  explainer: {run: train-explainer, data: $version.train, dev: $version.dev}
  explained: {run: explain, data: $prompt.questions, model: $explainer}
  explainer-score: {run: evaluate, data: $explained.dev}

  other-folds: {run: prepare, when: $out_of_fold, data: $version.train, folds: $folds, without_fold: $fold}
  one-fold: {run: prepare, when: $out_of_fold, data: $prompt.train, folds: $folds, only_fold: $fold}
  fold-explainer: {run: train-explainer, data: $other-folds}
  fold-explained: {run: explain, data: $one-fold, model: $fold-explainer}
  training-text:
    run: prepare
    over: fold
    data: {if: $out_of_fold, then: $fold-explained, else: $explained.train}

  shuffled: {run: prepare, data: $split.text, explanations: shuffled}
  their-text: {run: prepare, when: $version.has_theirs, data: $split.theirs, explanations: "{gpt-theirs}"}
  their-score: {run: evaluate, data: $their-text.dev}
  oracle-text: {run: prepare, data: $split.questions, explanations: $human.text, blank_revealing: $human.blank}
  human-score: {run: evaluate, data: $oracle-text.free.dev}

  classifier: {run: train-classifier, data: $arm.train, dev: $arm.dev, question: $arm.question}
  predicted: {run: predict, data: $arm.dev, model: $classifier}
  score: {run: evaluate, data: $predicted}
  gain: {run: evaluate, data: $predicted, against: $answered.dev}
  unaided: {run: predict, data: $version.dev, model: $classifier.oracle, question: "{context}"}
  unaided-score: {run: evaluate, data: $unaided}
  unaided-gain: {run: evaluate, data: $unaided, against: $answered.dev}

  transferred: {run: explain, when: $target.dev, data: $split.target, model: $explainer.cqa-1_0.code}
  transfer-classifier:
    run: train-classifier
    when: $target.dev
    data: $reads.train
    question: $reads.question
  transfer-predicted: {run: predict, when: $target.dev, data: $reads.dev, model: $transfer-classifier}
  transfer-score: {run: evaluate, data: $transfer-predicted}
  transfer-gain: {run: evaluate, data: $transfer-predicted.explained, against: $transfer-predicted.plain}

report:
  CQA v1.0, accuracy:
    BERT: [baseline-score.cqa-1_0, 63.8]
    Human text in training only: [unaided-score.cqa-1_0, 65.5]
    Reasoning, the paper's prompt: [score.cqa-1_0.reasoning, 72.6]
    Reasoning, the code's prompt: score.cqa-1_0.reasoning-code
    Reasoning, probably the authors' generations: score.cqa-1_0.theirs
    Rationalization: score.cqa-1_0.rationalization
    Shuffled explanations: score.cqa-1_0.shuffled
    Oracle, human text: [score.cqa-1_0.oracle, 89.8]
    Oracle, human text without the question: score.cqa-1_0.oracle-alone
    Oracle, the highlight: score.cqa-1_0.oracle-highlight
    Oracle, the highlight without the question: score.cqa-1_0.oracle-highlight-alone
    Oracle, human text that shares no word with a choice: score.cqa-1_0.oracle-unrevealing
    Oracle, no model, the choice that the human text names: human-score.cqa-1_0/named_choice
    No model, the choice that our text names: explainer-score.cqa-1_0.paper/named_choice
    No model, the choice that their text names: their-score.cqa-1_0/named_choice
    Chance: human-score.cqa-1_0/chance
    Human text in training only, test: [null, 60.2]
    Reasoning, test: [null, 64.7]
  CQA v1.11, accuracy:
    BERT: [baseline-score.cqa-1_11, 56.7]
    Human text in training only: [unaided-score.cqa-1_11, 58.2]
    Reasoning, the paper's prompt: [score.cqa-1_11.reasoning, 55.7]
    Reasoning, the code's prompt: score.cqa-1_11.reasoning-code
    Rationalization: score.cqa-1_11.rationalization
    Shuffled explanations: score.cqa-1_11.shuffled
    Oracle, human text: score.cqa-1_11.oracle
    Oracle, human text without the question: score.cqa-1_11.oracle-alone
    Oracle, the highlight: score.cqa-1_11.oracle-highlight
    Oracle, the highlight without the question: score.cqa-1_11.oracle-highlight-alone
    Oracle, human text that shares no word with a choice: score.cqa-1_11.oracle-unrevealing
    Oracle, no model, the choice that the human text names: human-score.cqa-1_11/named_choice
    Chance: human-score.cqa-1_11/chance
  The explainer, on CQA v1.0:
    Lower-cased sacreBLEU, untuned: [untuned-score.cqa-1_0/bleu, 0.8]
    Lower-cased sacreBLEU, the paper's prompt: [explainer-score.cqa-1_0.paper/bleu, 4.1]
    Lower-cased sacreBLEU, the code's prompt: explainer-score.cqa-1_0.code/bleu
    Lower-cased sacreBLEU, probably the authors' generations: [their-score.cqa-1_0/bleu, 4.1]
    Lower-cased sacreBLEU, copying the question: human-score.cqa-1_0/copy_bleu
    Perplexity, the paper's prompt: [explainer-score.cqa-1_0.paper/perplexity, 32]
    Perplexity, the code's prompt: explainer-score.cqa-1_0.code/perplexity
  Transfer, accuracy:
    SWAG, BERT: [transfer-score.swag.plain, 84.2]
    SWAG, with explanations: [transfer-score.swag.explained, 83.6]
    Story Cloze, BERT: [transfer-score.story.plain, 89.8]
    Story Cloze, with explanations: [transfer-score.story.explained, 89.5]
  Do explanations help? The gain in accuracy over BERT:
    v1.0, reasoning, the paper's prompt: [gain.cqa-1_0.reasoning/accuracy_gain, 8.8]
    v1.0, reasoning, the code's prompt: gain.cqa-1_0.reasoning-code/accuracy_gain
    v1.0, probably the authors' generations: gain.cqa-1_0.theirs/accuracy_gain
    v1.0, rationalization: gain.cqa-1_0.rationalization/accuracy_gain
    v1.0, shuffled explanations: gain.cqa-1_0.shuffled/accuracy_gain
    v1.0, human text in training only: [unaided-gain.cqa-1_0/accuracy_gain, 1.7]
    v1.11, reasoning, the paper's prompt: [gain.cqa-1_11.reasoning/accuracy_gain, -1.0]
    v1.11, human text in training only: [unaided-gain.cqa-1_11/accuracy_gain, 1.5]
    SWAG: [transfer-gain.swag/accuracy_gain, -0.6]
    Story Cloze: [transfer-gain.story/accuracy_gain, -0.3]
