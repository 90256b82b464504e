// Connects the processes of a job at its start.
#pragma once

#include <string>
#include <vector>

#include "comm/ranks/connection.h"
#include "comm/ranks/placement.h"

namespace onmt {

// One process of the job.
struct Peer {
  std::string host;
  Words devices;  // one per rank: a card's UUID, or "cpu"
  int first_rank = 0;

  int ranks() const { return static_cast<int>(devices.size()); }
};

// The job's processes in rank order. Peer 0 is the hub: it has a link to each of the others, in
// that order, and they have one link, to it.
struct Peers {
  std::vector<Peer> members;
  int self = 0;
  std::vector<Connection> links;
  std::string address;  // at which the others can reach this process

  const Peer& mine() const { return members[self]; }
  int world_size() const { return members.back().first_rank + members.back().ranks(); }
  bool on_one_node() const;
};

// Waits up to `timeout` seconds for the job's other processes; a job of one process opens no
// socket. Throws UserError if this process is turned away, and RunError naming those missing.
Peers rendezvous(const Placement& placement, const Words& devices, double timeout);

}  // namespace onmt
