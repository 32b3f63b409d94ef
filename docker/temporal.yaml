# The default holds back each step of a launch by tens of milliseconds.
history.transferProcessorMaxPollRPS:
  - value: 2000
# With one partition, launches that wait are taken in order.
matching.numTaskqueueReadPartitions:
  - value: 1
matching.numTaskqueueWritePartitions:
  - value: 1
