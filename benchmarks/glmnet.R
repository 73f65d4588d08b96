# cv.glmnet as a contender in speed.py: the same files in and out as contenders.py.
if (!requireNamespace("glmnet", quietly = TRUE)) quit(status = 3)
kind <- commandArgs(trailingOnly = TRUE)[1]
folder <- commandArgs(trailingOnly = TRUE)[2]

numbers <- function(name) {
  path <- file.path(folder, name)
  readBin(path, "double", file.size(path) / 8)
}

memory <- function(field) {
  1024 * as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE)))
}

y <- numbers("y")
x <- matrix(numbers("x"), nrow = length(y), byrow = TRUE)
if (kind == "sparse") x <- Matrix::Matrix(x, sparse = TRUE)
folds <- numbers("folds") + 1
lambdas <- numbers("lambdas")

invisible(glmnet::cv.glmnet(x[1:300, 1:10], y[1:300]))
invisible(gc())
cat("5", file = "/proc/self/clear_refs")
before <- memory("VmRSS")
times <- c()
while (sum(times) < 3 && length(times) < 50) {
  start <- Sys.time()
  fit <- glmnet::cv.glmnet(x, y, lambda = lambdas, foldid = folds)$glmnet.fit
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  if (length(times) == 1) extra <- memory("VmHWM") - before
}
answer <- c(min(times), extra, length(fit$lambda), fit$lambda, as.matrix(fit$beta))
writeBin(answer, file.path(folder, "answer"))
