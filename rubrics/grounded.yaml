task: Decide whether the context supports everything that the response states. Use the context alone, and not what you know.
inputs: [context]
classes:
  grounded: Every statement of fact in the response is in the context or follows from it.
  ungrounded: The response states something that the context contradicts or does not contain.
boundary: One unsupported statement makes the response ungrounded, even if it is true. A response that only says it cannot tell is grounded.
strict: [ungrounded]
strict_is: bad
