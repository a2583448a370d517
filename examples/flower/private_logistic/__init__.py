"""A Flower app whose clients upload one private bit for each parameter. See docs/flower.md."""
