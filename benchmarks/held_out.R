# cv.glmnet at its defaults, for held_out.py: a CSV of y, the fold (0 is the test set), and X.
if (!requireNamespace("glmnet", quietly = TRUE)) quit(status = 3)
table <- as.matrix(read.csv(file("stdin")))
used <- table[, 2] > 0
x <- table[, -(1:2)]
fit <- glmnet::cv.glmnet(x[used, ], table[used, 1], foldid = table[used, 2])
for (rule in c("lambda.min", "lambda.1se")) {
  cat(sqrt(mean((predict(fit, x[!used, ], s = rule) - table[!used, 1])^2)), "")
}
