"""What `dxil-reduce` asks of each smaller input: that the same thing still happens to it."""
