// The tokens of one sentence's beams, as a tree in which beams share their common past.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "onmt/text/vocabulary.h"

namespace onmt {

// A beam is a node, so extending one costs the same whatever its length. A node holds a slot of the
// decoder's cache from when its token is fed until no beam descends from it. Nodes are numbered in
// the order of their making, and their tokens can be read after they are released.
class BeamTree {
 public:
  static constexpr int kNoNode = -1;

  // A new beam; without a parent, `id` is the start token.
  int add(int parent, TokenId id) {
    if (parent != kNoNode) ++nodes_[parent].users;
    Node& node = nodes_.emplace_back();
    node.parent = parent;
    node.id = id;
    return static_cast<int>(nodes_.size()) - 1;
  }

  void hold_slot(int node, std::int32_t slot) {
    nodes_[node].slot = slot;
    ++slots_held_;
  }

  // The node is a beam no longer. Appends the slots that this frees.
  void release(int node, std::vector<std::int32_t>& freed) {
    for (; node != kNoNode && --nodes_[node].users == 0; node = nodes_[node].parent) {
      if (nodes_[node].slot < 0) continue;
      freed.push_back(nodes_[node].slot);
      --slots_held_;
    }
  }

  int slots_held() const { return slots_held_; }
  int parent(int node) const { return nodes_[node].parent; }
  TokenId id(int node) const { return nodes_[node].id; }

  // These two fill `out` with the values of the last `out.size()` nodes on the way to `node`.
  void write_ids(int node, std::span<TokenId> out) const {
    for (auto id = out.rbegin(); id != out.rend(); ++id, node = parent(node)) *id = nodes_[node].id;
  }
  // `other` is a beam of the same length whose slots have been written to `others_slots`, or
  // kNoNode. The past that the two share is copied, which is quicker than walking it.
  void write_slots(int node, std::span<std::int32_t> out, int other,
                   const std::int32_t* others_slots) const {
    std::size_t left = out.size();
    for (; left > 0 && node != other; node = parent(node)) {
      out[--left] = nodes_[node].slot;
      if (other != kNoNode) other = parent(other);
    }
    std::copy_n(others_slots, left, out.begin());
  }

 private:
  struct Node {
    int parent = kNoNode;
    TokenId id = kNoToken;
    std::int32_t slot = -1;
    int users = 1;  // its children, and itself while it is a beam
  };

  std::vector<Node> nodes_;
  int slots_held_ = 0;
};

}  // namespace onmt
