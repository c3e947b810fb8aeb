"""The methods behind `argmin` and `hindsight`. All are pure, bounded and raise no errors."""
