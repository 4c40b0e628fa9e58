"""What a contract's settings must satisfy to be deployed, checked without CDK.

The constructs call these checks with their props, and `dqgate lint` with a contract's `deploy:`. So a message
names a setting in a way that suits both. The package is internal.
"""
