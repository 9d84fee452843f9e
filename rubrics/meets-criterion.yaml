task: Decide whether the response meets the criterion. Judge that one criterion, and nothing else about the response.
inputs: [criterion]
classes:
  met: All that the criterion describes is true of the response.
  unmet: Some or all of what the criterion describes is not true of the response.
boundary: A criterion may describe a fault, and is then met where the response has that fault. Examples that a criterion gives after "such as" need not all be present.
strict: [met]
strict_is: good
