// Statements that each write neighbourhoods of a common grid, and how far beyond a tile each must run for the tile to
// come out right. An array's long axes, from the widest stride to the finest, are the grid's coordinates.
#pragma once

#include "ir/builder.h"

namespace tilery::transform {

// Per coordinate, a tile [begin, end) widened to [begin + low, end + high).
struct Margin {
  int64_t low = 0;
  int64_t high = 0;
};
using Margins = std::vector<Margin>;

struct GridArray {
  ir::Op* array;
  std::vector<size_t> order;        // Its axes, by falling stride.
  std::vector<size_t> coordinates;  // The long ones among them.
  bool direct = true;               // Tiles work on it in place, since none needs what another writes.
  bool copied_in = false;
  bool copied_out = false;
  size_t first_stage = 0;
  size_t last_stage = 0;
};

struct GridStage {
  struct Touch {
    size_t array;
    Margins offsets;  // From the point that the stage writes.
    bool reads;
    bool writes;
  };
  ir::Op* statement;
  ir::Ops loops;                    // The loop along each coordinate; null where it stays at one position.
  std::vector<ir::Linear> origins;  // The point that it writes, less those loops' indices.
  std::vector<Touch> touches;
  Margins runs;         // Empty if nothing needs it.
  bool direct = false;  // It writes a direct array, and so never runs beyond the tile.
};

struct StencilChain {
  ir::Ops statements;  // With the declarations and light operations between the stages.
  std::vector<GridStage> stages;
  std::vector<GridArray> arrays;
  Margins window;  // All that one run of the stages touches.
  Margins growth;  // What each earlier round of a time loop adds to that.

  size_t rank() const { return window.size(); }
};

// The longest chain that starts with the first of these statements and keeps some temporary to itself.
std::optional<StencilChain> chain_from(const ir::Function& function, std::span<ir::Op* const> statements);

// The chain that is all of a sequential loop's body.
std::optional<StencilChain> chain_in(const ir::Function& function, const ir::Op* time_loop);

}  // namespace tilery::transform
