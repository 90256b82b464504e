// One rank's collective operations.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "onmt/backend/matrix.h"

namespace onmt {

// Something that all ranks must have in common, such as {"-hidden_size", "512"}.
struct Fingerprint {
  std::string name;
  std::string value;
};

// One replica's link to the others. Every rank makes the same collective calls in the same order.
// A wait for a dead rank, or for one that is later than -timeout, throws RunError naming it; so
// does Backend::wait.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Starts replacing fp32 `gradients` by their sum over all ranks, once the back end's work queued
  // so far is done. Later work overlaps it and must leave the span alone until `finish_sums`. Every
  // rank gets the same bits, so an overflow on one is seen by all. Inside Backend::replay, call
  // both from an interlude.
  virtual void start_sum(const Span& gradients) = 0;
  // The two halves of a sum, with the same rules. `all` is size() pieces as large as `mine`, in
  // rank order. The first writes the sum of every rank's piece number rank() to fp32 `mine`, and
  // leaves `all` alone. The second copies every rank's `mine`, of any dtype, into `all`.
  virtual void start_scatter_sum(const Span& all, const Span& mine);
  virtual void start_gather(const Span& mine, const Span& all);
  // Makes the back end's later work wait for the sums started so far. A GPU's host does not wait.
  virtual void finish_sums() = 0;

  // Every rank's `mine`, in rank order. It blocks the host and does not involve the device.
  virtual std::vector<std::string> all_gather(const std::string& mine) = 0;
  // Runs slow work of this rank alone (indexing, saving). While it lasts and the process lives,
  // the time that other ranks spend waiting does not count against -timeout.
  virtual void while_busy(const std::function<void()>& work) = 0;

  // These build on all_gather. Sums are taken in rank order, so all ranks get the same bits.
  void sum(std::span<double> values);
  bool any(bool mine);
  std::string broadcast(const std::string& from_rank_zero);
  void barrier();
  // Throws UserError on every rank if two ranks differ, naming them and the fingerprint.
  void require_same(const std::vector<Fingerprint>& fingerprints);
};

// The communicator of a run on one device.
class SoloCommunicator final : public Communicator {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  void start_sum(const Span& /*gradients*/) override {}
  void finish_sums() override {}
  std::vector<std::string> all_gather(const std::string& mine) override { return {mine}; }
  void while_busy(const std::function<void()>& work) override { work(); }
};

}  // namespace onmt
