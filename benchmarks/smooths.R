# mgcv as a contender in smooths.py: a task, a table and a formula. Prints figures.
suppressMessages(library(mgcv))
given <- commandArgs(trailingOnly = TRUE)
data <- read.csv(given[2], stringsAsFactors = TRUE)
formula <- as.formula(given[3])
fit <- function(rows) gam(formula, data = rows, method = "REML")
if (given[1] == "held-out") {
  missed <- lapply(split(seq_len(nrow(data)), data$fold), function(rows) {
    data[rows, all.vars(formula)[1]] - predict(fit(data[-rows, ]), data[rows, ])
  })
  cat(sqrt(mean(unlist(missed)^2)), "\n")
} else if (given[1] == "bands") {
  held <- sapply(split(data, data$fold), function(rows) {
    found <- fit(rows)
    band <- predict(found, se.fit = TRUE)
    mean(abs(band$fit - rows$truth) <= qt(0.975, found$df.residual) * band$se.fit)
  })
  cat(mean(held), "\n")
} else {
  if (given[1] == "bam") {
    fit <- function(rows) bam(formula, data = rows, discrete = TRUE, nthreads = 2)
  }
  invisible(fit(head(data, 2000)))
  times <- c()
  while (sum(times) < 10 && length(times) < 5) {
    times <- c(times, system.time(found <- fit(data))[["elapsed"]])
  }
  cat(min(times), sum(found$edf), "\n")
}
