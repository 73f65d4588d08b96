# Rscript accuracy.R DATA.csv INTERCEPT CUTOFF: lm's coefficients on one line, then their errors.
# The first column is the response. Numbers are read and written in hexadecimal, which is exact.
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1], header = FALSE, colClasses = "numeric")
formula <- if (as.logical(arguments[2])) V1 ~ . else V1 ~ 0 + .
fit <- if (as.logical(arguments[3])) lm(formula, data) else lm(formula, data, tol = 0)
for (values in list(coef(fit), sqrt(diag(vcov(fit))))) {
  cat(ifelse(is.na(values), "nan", sprintf("%a", values)), "\n")
}
