"""`dxil-reduce`: shrinks the input and the pipeline of any compiler, for as long as the same thing happens."""
