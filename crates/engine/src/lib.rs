//! The workflows of calve, over any adapters and under any executor.
