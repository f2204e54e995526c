#!/bin/sh
#DW jobdw type=xfs capacity=10MiB name=scratch
#DW copy_in source=examples/hello.yaml destination=$DW_JOB_scratch/in
#DW copy_out source=$DW_JOB_scratch/out destination=results/shouted.txt
tr a-z A-Z < "$DW_JOB_scratch/in" > "$DW_JOB_scratch/out"
