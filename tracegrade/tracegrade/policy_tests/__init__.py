"""`policy test`: short example runs, graded under the policy that they stand beside."""
