# Every message arrives at once.
name: ideal
