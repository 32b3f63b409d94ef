# The default holds back each step of a launch by tens of milliseconds.
history.transferProcessorMaxPollRPS:
  - value: 2000
