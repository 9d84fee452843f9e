# How often does a bike shop's help bot say what its passage does not? It needs no key: the judges run on your CPU.
# For your own file, start from `python -m pipeline init FILE`. docs/config.md lists every key.
name: help-bot
rubric: grounded

corpora:
  - name: answers
    path: examples/help-bot/answers.csv
    source: questions and passages written by a language model for this example
    target: {model: a language model imitating a help bot, temperature: unknown}
    # 60 of the 300 rows have a label. In your own project, `label` draws the rows, and people label them.
    columns: {human: model_labelled}
    human_labels: {design: random, kind: model, by: "the model that wrote the rows, before any judge had run"}

judges:
  # An entailment model, which tests each sentence of an answer against the passage.
  - {name: deberta, local: MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33, size: 0.07B, probabilities: true}
  # A very small language model, with a prompt of its own.
  - name: flan-t5
    local: google/flan-t5-small
    size: 0.08B
    prompt: examples/help-bot/flan.j2
    labels: {"yes": grounded, "no": ungrounded}
    probabilities: true
  # A few lines of Python.
  - {name: word-overlap, function: "examples/help-bot/overlap.py:grade"}

  # Hosted models. Put their keys in the environment, or in a .env file beside this one.
  # - {model: openai/gpt-5.4-mini, size: undisclosed}
  # - {model: anthropic/claude-haiku-4-5, size: undisclosed, params: {temperature: 0}}

  # Ollama. Its default context is short, and it cuts longer prompts without saying so.
  # - model: ollama_chat/llama3.1
  #   api_base: http://localhost:11434
  #   size: 8B
  #   params: {temperature: 0, num_ctx: 8192}

  # vLLM, or any other OpenAI-compatible server.
  # - model: hosted_vllm/Qwen/Qwen2.5-32B-Instruct
  #   api_base: http://localhost:8000/v1
  #   size: 32B
  #   params: {temperature: 0}
