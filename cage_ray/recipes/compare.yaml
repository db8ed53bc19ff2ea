title: Do explanations help a classifier?

notes:
  - Three classifiers train on the same questions, with no explanations, with generated ones, and
    with those shuffled between rows. All are scored on one held-out fold. A gain over the shuffled
    arm comes from what the explanations say, and not from the extra text.
  - The explainer learns from the train rows' references, or from CoS-E if the data has none. No row
    is explained by a model that trained on it. Seeds vary the classifiers alone.

variables:
  data:
  columns:
  labels:
  sheet:
  set_aside_bad_rows: false
  group:  # A column. Rows that agree in it stay on one side of the split.
  folds: 5  # One of them is held out.
  split_seed: 0
  seeds: [0, 1, 2]
  explainer_model: openai-community/gpt2
  classifier_model: FacebookAI/roberta-base
  cos_e: cqa-1.11:train
  has_references: {references_in: $data}

for_each:
  arm:
    none: {train: $train, test: $test, question: "{context}"}
    generated: &arm {train: $explained-train, test: $explained-test, question: "{context}{sep}{explanation}"}
    shuffled: {<<: *arm, train: $shuffled-train, test: $shuffled-test}
  half: [0, 1]
  seed: $seeds

defaults:
  all: {columns: $columns, labels: $labels, sheet: $sheet, set_aside_bad_rows: $set_aside_bad_rows}
  train-explainer: {model: $explainer_model}
  evaluate: {over: seed, controls: true}

stages:
  questions: {run: prepare, data: $data}
  train: {run: prepare, data: $questions, folds: $folds, without_fold: 0, group: $group, seed: $split_seed}
  test: {run: prepare, data: $questions, folds: $folds, only_fold: 0, group: $group, seed: $split_seed}

  cos-e: {run: prepare, when: {if: $has_references, then: false, else: true}, data: $cos_e, drop_filler: 5}
  explainer: {run: train-explainer, data: {if: $has_references, then: $train, else: $cos-e}}
  explained-test: {run: explain, data: $test, model: $explainer}

  # An explainer would recite its own train rows' references, so each half explains the other.
  other-half: {run: prepare, when: $has_references, data: $train, folds: 2, without_fold: $half}
  one-half: {run: prepare, when: $has_references, data: $train, folds: 2, only_fold: $half}
  half-explainer: {run: train-explainer, data: $other-half}
  explained-part:
    run: explain
    data: {if: $has_references, then: $one-half, else: $train}
    model: {if: $has_references, then: $half-explainer, else: $explainer}
  explained-train: {run: prepare, data: $explained-part, over: half}
  explained: {run: prepare, data: [$explained-train, $explained-test]}
  shuffled-train: {run: prepare, data: $explained-train, explanations: shuffled}
  shuffled-test: {run: prepare, data: $explained-test, explanations: shuffled}

  classifier:
    run: train-classifier
    data: $arm.train
    model: $classifier_model
    question: $arm.question
    learning_rate: 2e-5
    seed: $seed
  predicted: {run: predict, data: $arm.test, model: $classifier}
  score: {run: evaluate, data: $predicted}
  over-none: {run: evaluate, data: $predicted.generated, against: $predicted.none}
  over-shuffled: {run: evaluate, data: $predicted.generated, against: $predicted.shuffled}

report:
  The gain in accuracy from generated explanations:
    Over no explanations: over-none/accuracy_gain
    Over shuffled explanations: over-shuffled/accuracy_gain
  Accuracy on the held-out rows:
    No explanations: score.none
    Generated explanations: score.generated
    Shuffled explanations: score.shuffled
    No model, the choice that the explanation names: score.generated/named_choice
    Chance: score.none/chance
