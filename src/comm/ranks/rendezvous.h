// Connects the processes of a job at its start.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "comm/ranks/placement.h"

namespace asio {
class io_context;
}  // namespace asio

namespace onmt {

class Connection;

// One process of the job.
struct Peer {
  std::string host;
  Words devices;      // one per rank: a card's UUID, or "cpu"
  std::string cores;  // its affinity mask
  int first_rank = 0;

  int ranks() const { return static_cast<int>(devices.size()); }
};

// The job's processes in rank order. Peer 0 is the hub: it has a link to each of the others, in
// that order, and they have one link, to it.
struct Peers {
  std::vector<Peer> members;
  int self = 0;
  std::shared_ptr<asio::io_context> io;
  std::vector<std::shared_ptr<Connection>> links;
  std::string address;  // at which the others can reach this process

  const Peer& mine() const { return members[self]; }
  int world_size() const { return members.back().first_rank + members.back().ranks(); }
  bool on_one_node() const;
  // The processes, this one included, that may run on the same cores as this one.
  int sharing_my_cores() const;
};

// Where several processes of a node list the same cards, gives each its part of the list. Lists
// that differ stay whole, since the launcher has then shown each process its own cards.
void share_out_cards(std::vector<Peer>& members);

// Waits up to `timeout` seconds for the job's other processes; a job of one process opens no
// socket. Throws UserError if this process is turned away, and RunError naming those missing.
Peers rendezvous(const Placement& placement, const Words& devices, double timeout);

}  // namespace onmt
