"""Pipeline files: our own, SageMaker definitions, Pegasus workflows and WfFormat."""
